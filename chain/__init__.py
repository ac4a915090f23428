"""What the market is: networks, pools, routes and simulated transactions."""
