"""`skillbench compare`: read the results of other evaluation tools, and compare two arms."""
