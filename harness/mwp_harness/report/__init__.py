"""The HTML report: rankings, plots and a problem browser that work offline."""
