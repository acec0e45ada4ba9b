"""What a figure is, and the style that all figures share."""
