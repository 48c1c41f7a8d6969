"""What a comparison is made of, and what it turns into: ratios, averages, plots, reports, files."""
