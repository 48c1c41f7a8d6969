"""Text, HTML, Markdown, plots and progress bars, made from plain tables."""
