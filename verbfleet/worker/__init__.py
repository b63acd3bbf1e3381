"""Worker boot, the sweeper and the local fleet."""
