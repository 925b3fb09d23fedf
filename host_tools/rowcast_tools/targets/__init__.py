"""What a bundle runs on: boards, cores, their costs and their instruction sets."""
