name     = "server"
data_dir = "/opt/nomad-server"

ports {
  http = 5646
  rpc  = 5647
  serf = 5648
}

server {
  enabled          = true
  bootstrap_expect = 1
  # A slow guest must not lose its node by accident.
  heartbeat_grace        = "1h"
  failover_heartbeat_ttl = "1h"
}
