"""Speed, accuracy and scale, each measured beside its reference in one run."""
