"""What a store keeps beside its log, such as model versions."""
