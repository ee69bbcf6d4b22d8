"""Render the HTML page, the Markdown summary and the plots. No effect is estimated here."""
