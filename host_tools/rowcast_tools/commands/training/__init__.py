"""`rowcast train`: a new last layer on a pretrained base."""
