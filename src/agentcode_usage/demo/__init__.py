"""The sample home behind `--demo`, and the generators that write its logs."""
