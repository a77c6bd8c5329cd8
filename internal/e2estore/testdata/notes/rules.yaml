- id: config-written
  level: error
  message: Settings are changed
  when: act.kind == "write" && act.subject.endsWith(".conf")

- id: large-upload
  when: call.sent > 10000000 && !call.path.startsWith("/export")
