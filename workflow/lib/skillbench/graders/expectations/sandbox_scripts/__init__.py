"""Convert documents and pictures to what a judge can read. They are untrusted, so this runs in the
sandbox, and imports nothing from the rest of skillbench.
"""
