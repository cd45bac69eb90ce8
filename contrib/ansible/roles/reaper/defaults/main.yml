# The deb or rpm: a URL, or a path on the host. Leave it empty if reaper is installed by other means.
reaper_package: ""
# For a URL, as in "sha256:FROM_SHA256SUMS".
reaper_package_checksum: ""

# "act", or "observe" to change nothing on the host.
reaper_mode: act

# With ACLs, the token's secret ID. If it is empty, /etc/reaper/token is left as it is.
reaper_token: ""

# The whole of /etc/reaper/reaper.env, by variable. A list is joined by commas.
#   reaper_settings:
#     REAPER_REMOVE_DIRS_AFTER: 7d
#     REAPER_KEEP: [db-*, vault]
reaper_settings: {}
# The role stops at a reaper.env with settings that it did not write, unless this is true.
reaper_replace_settings: false

# Fail if "reaper doctor" does. Turn it off where Nomad is not running yet, as when baking an image.
reaper_verify: true
