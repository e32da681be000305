"""Problems and examples: quantities, templates and languages."""
