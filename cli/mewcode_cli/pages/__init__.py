"""Documents made from a workflow or a run: a Mermaid graph, and a page that stands alone."""
