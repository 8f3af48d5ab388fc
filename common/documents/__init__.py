"""The text of PDF, Word, Excel and PowerPoint files."""
