#!/bin/sh
# Runs a command of the camera's own release, such as `sudo trapline-camera doctor`.
[ $$# -gt 0 ] || set -- doctor
cd / && exec runuser -u $user -- env HOME=$home /usr/bin/python3 -I $launcher $home "$$@"
