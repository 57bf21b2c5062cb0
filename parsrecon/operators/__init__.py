"""Linear operators. Each checks its own arrays and has a proved limit on its norm."""
