"""Running programs, and ending them."""
