data_dir   = "/opt/nomad/data"
plugin_dir = "/opt/nomad/plugins"

client {
  enabled           = true
  servers           = ["127.0.0.1:5647"]
  network_interface = "lo"
  cpu_total_compute = 100000

  options = {
    "driver.allowlist" = "docker,podman,exec,raw_exec"
    # These would call cloud metadata addresses, Consul and Vault.
    "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
  }

  # The default chroot is most of the system, which takes minutes under emulation.
  chroot_env {
    "/usr/bin/busybox" = "/bin/busybox"
  }
}

plugin "docker" {
  config {
    infra_image = "localhost/busybox:testhost"

    gc {
      image = false
    }
  }
}

plugin "nomad-driver-podman" {
  config {
    socket_path = "unix:///run/podman/podman.sock"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
