"""A study's results as text, tables and figures, written as HTML, LaTeX, cards or terminal text.

`text`, `tables` and `figures` say what there is to show, and `contents` gathers it for one study.
`html`, `paper`, `cards`, `ledger` and `terminal` each write it their own way, and compute nothing.
"""
