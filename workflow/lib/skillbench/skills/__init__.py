"""Skills and plugins: their discovery, their variants, and the answer keys withheld from them."""
