"""What the public reads: boards, exports, the dataset and the site."""
