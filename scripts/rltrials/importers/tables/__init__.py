"""From the rows of a table to runs, whichever format held the table."""
