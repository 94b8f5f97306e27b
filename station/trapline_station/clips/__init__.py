"""Following animals through a video with the tracker's help, to make boxes and crops of each."""
