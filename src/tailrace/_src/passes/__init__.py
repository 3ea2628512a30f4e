"""Graph to graph: specialise, expand composites, fold, merge, simplify, hoist and prune."""
