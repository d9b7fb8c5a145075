"""What every module shares: compilation, threads, checks, random streams, results and progress."""
