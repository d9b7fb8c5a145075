"""One folder for each paper, with its drivers and its kernels. No paper imports from another's folder."""
