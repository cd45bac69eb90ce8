- name: Restart reaper
  # A reload would not move the metrics port. The waits and the brake outlast a restart.
  ansible.builtin.systemd:
    name: reaper
    state: restarted
