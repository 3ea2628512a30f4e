"""The objects that users hold: variables, specs, arrays of tensors, and the operators on tensors."""
