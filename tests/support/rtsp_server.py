"""GStreamer's own RTSP server, on loopback, with a red ball in H.264. For the system's Python."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    "videotestsrc is-live=true pattern=ball foreground-color=0xffff0000 "
    "! video/x-raw,format=I420,width=320,height=240,framerate=10/1 "
    "! x264enc tune=zerolatency key-int-max=5 ! rtph264pay name=pay0 config-interval=1"
)
server.get_mount_points().add_factory("/ball", factory)
server.attach(None)
GLib.MainLoop().run()
