"""The built-in objectives, and what every submodular solver does with an objective."""
