"""Files: one module for each format, behind one reader and one writer."""
