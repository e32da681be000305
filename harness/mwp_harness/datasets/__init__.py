"""From raw files to examples: the catalogue, downloads, custom data and the audit."""
