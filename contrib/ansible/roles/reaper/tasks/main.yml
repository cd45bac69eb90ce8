- name: Check the mode
  ansible.builtin.assert:
    that:
      - reaper_mode in ['act', 'observe']
      - "'REAPER_DRY_RUN' not in reaper_settings"
    fail_msg: Set reaper_mode to act or observe, and leave REAPER_DRY_RUN out of reaper_settings.
    quiet: true

# A line such as REAPER_KEEP may be all that protects a job.
- name: Look for settings that were made by hand
  ansible.builtin.command:
    argv: [awk, '/^# The reaper role wrote this/ { exit } /^[^#]*REAPER_/ { print "by hand"; exit }', /etc/reaper/reaper.env]
    removes: /etc/reaper/reaper.env
  register: reaper_old_settings
  changed_when: false
  check_mode: false

- name: See that none would be lost
  ansible.builtin.assert:
    that: reaper_old_settings.stdout != 'by hand' or reaper_replace_settings | bool
    fail_msg: /etc/reaper/reaper.env has settings that this role did not write. Copy them into reaper_settings, and set reaper_replace_settings to true.
    quiet: true

# The settings come before the package, since an upgrade restarts a daemon that is running.
- name: Make the directory for the settings
  ansible.builtin.file:
    path: /etc/reaper
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Write the token
  ansible.builtin.copy:
    content: "{{ reaper_token }}\n"
    dest: /etc/reaper/token
    owner: root
    group: root
    mode: "0600"
  when: reaper_token | length > 0
  no_log: true

- name: Write the settings
  ansible.builtin.template:
    src: reaper.env.j2
    dest: /etc/reaper/reaper.env
    owner: root
    group: root
    mode: "0600"
    # Releases before 1.0 cannot check a file.
    validate: sh -c 'case $(reaper version) in "" | "reaper 0."*) ;; *) reaper check-settings --env-file "$0" ;; esac' %s
  diff: false # They may hold a token.
  notify: Restart reaper

- name: Install the package
  ansible.builtin.include_tasks: package.yml
  when: reaper_package | length > 0

- name: Enable and start reaper
  ansible.builtin.systemd:
    name: reaper
    enabled: true
    state: started

# Enabling reaper has done this, unless reaper was enabled before it had this unit.
- name: Enable the step before Nomad starts
  ansible.builtin.systemd:
    name: reaper-prestart
    enabled: true

- name: Apply the settings
  ansible.builtin.meta: flush_handlers

- name: Run reaper doctor
  ansible.builtin.command: reaper doctor --json
  register: reaper_doctor
  changed_when: false
  failed_when: reaper_doctor.stdout == ''
  when: reaper_verify | bool

- name: See that no check fails
  ansible.builtin.assert:
    that: reaper_doctor.rc == 0
    fail_msg: "{{ (reaper_doctor.stdout | from_json).checks | selectattr('result', 'eq', 'fail') | list | to_json }}"
    quiet: true
  when: reaper_doctor is not skipped
