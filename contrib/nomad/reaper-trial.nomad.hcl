# Runs "reaper sweep --dry-run" once on every Linux client that has raw_exec. It changes nothing.
#
#   nomad job run -var url=https://files.example.com/reaper reaper-trial.nomad.hcl
#   nomad alloc logs ALLOC
#
# With ACLs, first give the job's own identity the policy. No token has to be handed out:
#
#   nomad acl policy apply -namespace default -job reaper-trial reaper-trial reaper.policy.hcl
#
# An allocation is "complete" if reaper could ask every source there, and "failed" if not.

variable "url" {
  description = "A directory that serves reaper-linux-ARCH and SHA256SUMS from dist/. If empty, the job runs /usr/bin/reaper."
  type        = string
  default     = ""
}

variable "flags" {
  description = "More flags for the sweep, such as [\"--json\"]."
  type        = list(string)
  default     = []
}

job "reaper-trial" {
  type        = "sysbatch"
  datacenters = ["*"]

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  group "trial" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    ephemeral_disk {
      size = 100
    }

    task "sweep" {
      # reaper has to see the host's own processes, namespaces and sockets, as root.
      driver = "raw_exec"

      dynamic "artifact" {
        for_each = var.url == "" ? [] : [var.url]

        content {
          source      = "${artifact.value}/reaper-linux-$${attr.cpu.arch}"
          destination = "local/reaper"
          mode        = "file"

          options {
            checksum = "file:${artifact.value}/SHA256SUMS"
          }
        }
      }

      config {
        command = var.url == "" ? "/usr/bin/reaper" : "local/reaper"
        # The last flag wins, so none of var.flags can turn the dry run off.
        args = concat(["sweep"], var.flags, ["--dry-run"])
      }

      # Sets NOMAD_TOKEN.
      identity {
        env = true
      }

      logs {
        max_files     = 1
        max_file_size = 5
      }

      resources {
        cpu    = 50
        memory = 128
      }
    }
  }
}
