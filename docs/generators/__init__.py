"""Each `page` function here yields the title of a reference page, and then its paragraphs."""
