# The agent and the server both load this. They listen on loopback and call nobody.
disable_update_check = true
bind_addr            = "127.0.0.1"

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

# Statistics cost an emulated guest much of its CPU.
telemetry {
  collection_interval = "1m"
}

consul {
  client_auto_join = false
  server_auto_join = false
  auto_advertise   = false
}
