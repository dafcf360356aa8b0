"""The web server: a site for people, a JSON API, and the routes that popcorn-cli uses."""
