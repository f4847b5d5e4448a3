"""The reviewer's web page: HTTP and HTML only. What it does is in `hosting`."""
