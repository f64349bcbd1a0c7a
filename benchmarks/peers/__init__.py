"""The peers that are written in Python. They import nothing of Stormsift."""
