"""What a `Hypergraph` is made of: ids, submodular edges, and conversions."""
