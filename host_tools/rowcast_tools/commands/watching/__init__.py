"""`rowcast watch`: a local page that shows a camera and its answers, and saves photos."""
