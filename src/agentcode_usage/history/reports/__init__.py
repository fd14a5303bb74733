"""One way from the ledger to every figure that is shown."""
