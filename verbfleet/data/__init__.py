"""What runs inside the sandbox: the executor, the nodes, and the values and files that they work on."""
