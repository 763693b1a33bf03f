openapi: 3.0.3
info:
  title: millrace
  version: '1'
  license: {name: MIT}
  description: |
    The routes of millraced. Those tagged `node` are a node daemon's, and the others the manager's.
    `x-access` says who may call: `anybody`; any `user`, who sees only their own jobs and files;
    the `privileged`, who are root, SlurmUser and the daemon's own user; or `root` alone.
    On the manager's Unix socket no credential is needed.
    Sizes are in bytes. Moments are in milliseconds since 1970, and 0 if they have not come.
    In a name, a byte 0xNN that is not UTF-8 is the character U+EFNN.
    A later release may add members to any object.
security: [{munge: []}, {token: []}]
paths:
  /v1/health:
    get:
      summary: Whether this is the active manager
      tags: [session]
      x-access: anybody
      security: []
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [is_active]
                properties:
                  is_active: {type: boolean}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/ping:
    get:
      summary: 'The manager''s version, and its term, which rises with each takeover'
      tags: [session]
      x-access: user
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [term, version]
                properties:
                  term: {type: integer}
                  version: {type: string}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/sign-in-links:
    post:
      summary: 'Makes a link to the dashboard, good once within five minutes'
      tags: [session]
      x-access: user
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [url, expires_at]
                properties:
                  url: {type: string}
                  expires_at: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/session:
    post:
      summary: 'Trades a link''s token, as the bearer token, for a session''s'
      tags: [session]
      x-access: anybody
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [token, expires_at]
                properties:
                  token: {type: string}
                  expires_at: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
    get:
      summary: Who the caller is
      tags: [session]
      x-access: user
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [uid, user, is_privileged, version]
                properties:
                  uid: {type: integer}
                  user: {type: string}
                  is_privileged: {type: boolean}
                  version: {type: string}
        default: {$ref: '#/components/responses/Refusal'}
    delete:
      summary: Ends the bearer token's session
      tags: [session]
      x-access: anybody
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/openapi.yaml:
    get:
      summary: This description
      tags: [files]
      x-access: anybody
      security: []
      responses:
        '200':
          description: Done
          content: {application/yaml: {}}
        default: {$ref: '#/components/responses/Refusal'}
  /:
    get:
      summary: The dashboard
      tags: [files]
      x-access: anybody
      security: []
      responses:
        '200':
          description: Done
          content: {text/html: {}}
        default: {$ref: '#/components/responses/Refusal'}
  /web/{name}:
    get:
      summary: A file of the dashboard
      tags: [files]
      x-access: anybody
      security: []
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done
          content: {'*/*': {}}
        default: {$ref: '#/components/responses/Refusal'}
  /metrics:
    get:
      summary: Figures for Prometheus. The token in metrics_token_file is good for this alone
      tags: [site]
      x-access: user
      responses:
        '200':
          description: Done
          content: {text/plain: {}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/overview:
    get:
      summary: 'How full each tier is, traffic in 60 steps, and alerts'
      tags: [site]
      x-access: user
      parameters:
        - {name: hours, in: query, schema: {type: integer}, description: How far back the traffic goes; 1 by default}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Overview'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/status:
    get:
      summary: Counts of jobs and prefetches by state
      tags: [site]
      x-access: user
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/nodes:
    get:
      summary: 'Each node''s last report, by name'
      tags: [site]
      x-access: user
      parameters:
        - {name: limit, in: query, schema: {type: integer}, description: At most 1000; 100 by default}
        - {name: after, in: query, schema: {type: string}, description: The `next` of the page before}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [nodes, next]
                properties:
                  nodes: {type: array, items: {$ref: '#/components/schemas/Node'}}
                  next: {type: string, nullable: true}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/nodes/{name}:
    put:
      summary: Takes a node's report
      tags: [site]
      x-access: privileged
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      requestBody:
        content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/nodes/{name}/output:
    get:
      summary: The jobs that may have left output on that node
      tags: [site]
      x-access: privileged
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Holders'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/warm:
    post:
      summary: 'Stages paths on nodes as a user, and waits'
      tags: [site]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                nodes: {type: string}
                paths: {type: array, items: {type: string}}
                uid: {type: integer}
                gid: {type: integer}
                bandwidth: {type: integer}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/jobs:
    get:
      summary: 'The latest runs with directives, oldest first'
      tags: [jobs]
      x-access: user
      parameters:
        - {name: limit, in: query, schema: {type: integer}, description: At most 1000; 50 by default}
        - {name: before, in: query, schema: {type: string}, description: The `next` of the page before}
        - {name: quiet, in: query, schema: {type: string}, description: 'If given, running jobs'' nodes are not asked'}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Jobs'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/jobs/{id}:
    get:
      summary: 'The runs of one job, with their use of GPUs'
      tags: [jobs]
      x-access: user
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer}, description: At most 1000; 50 by default}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Jobs'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/reports/gpu:
    get:
      summary: The jobs and users that staging would help most
      tags: [jobs]
      x-access: user
      parameters:
        - {name: period_ms, in: query, schema: {type: integer}, description: How far back; a week by default}
        - {name: limit, in: query, schema: {type: integer}, description: At most 1000; 10 by default}
        - {name: skip, in: query, schema: {type: integer}, description: How many of each to pass over}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [since, jobs, users]
                properties:
                  since: {type: integer}
                  jobs: {type: array, items: {$ref: '#/components/schemas/Rank'}}
                  users: {type: array, items: {$ref: '#/components/schemas/Rank'}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/jobs/{id}/queue:
    post:
      summary: 'Records a pending job, and defers it if its recall takes over two seconds'
      tags: [jobs]
      x-access: privileged
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                paths: {type: array, items: {$ref: '#/components/schemas/Directive'}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/jobs/{id}/start:
    post:
      summary: 'Stages a job on its nodes, and waits'
      tags: [jobs]
      x-access: privileged
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                paths: {type: array, items: {$ref: '#/components/schemas/Directive'}}
                stage_timeout_ms: {type: integer}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/jobs/{id}/settle:
    post:
      summary: Waits a while for a job's write-back
      tags: [jobs]
      x-access: privileged
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [settled]
                properties:
                  settled: {type: boolean}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/jobs/{id}/release:
    post:
      summary: Tells a job's nodes that Slurm is done with it
      tags: [jobs]
      x-access: privileged
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/space:
    get:
      summary: 'What a directory holds, by name'
      tags: [catalog]
      x-access: user
      parameters:
        - {name: path, in: query, schema: {type: string}, description: Relative to the tree's root}
        - {name: limit, in: query, schema: {type: integer}, description: At most 1000; 100 by default}
        - {name: after, in: query, schema: {type: string}, description: The `next` of the page before}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [root, path, scanned_at, entries, next]
                properties:
                  root: {type: string}
                  path: {type: string}
                  scanned_at: {type: integer}
                  entries: {type: array, items: {$ref: '#/components/schemas/Entry'}}
                  next: {type: string, nullable: true}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/space/sums:
    get:
      summary: 'Sums below a directory, for the first 100 users. One that would take long is null'
      tags: [catalog]
      x-access: user
      parameters:
        - {name: path, in: query, schema: {type: string}, description: Relative to the tree's root}
        - {name: wait, in: query, schema: {type: string}, description: 'If given, none is null'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [states, sizes, ages, users]
                properties:
                  states: {type: array, nullable: true, items: {$ref: '#/components/schemas/Group'}}
                  sizes: {type: array, nullable: true, items: {$ref: '#/components/schemas/Group'}}
                  ages: {type: array, nullable: true, items: {$ref: '#/components/schemas/Group'}}
                  users: {type: array, nullable: true, items: {$ref: '#/components/schemas/Group'}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/feed:
    get:
      summary: How closely the catalog follows the file system
      tags: [catalog]
      x-access: privileged
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Feed'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/feed/wait:
    post:
      summary: 'The same, once the catalog has all that has changed by now'
      tags: [catalog]
      x-access: privileged
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Feed'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/policies:
    get:
      summary: 'Each configured policy, with its last ten runs'
      tags: [catalog]
      x-access: privileged
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [policies]
                properties:
                  policies: {type: array, items: {type: object, properties: {name: {type: string}, triggers: {type: integer}, runs: {type: array, items: {$ref: '#/components/schemas/PolicyRun'}}}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/policies/{name}/dry-run:
    get:
      summary: The first things that a policy would do now
      tags: [catalog]
      x-access: privileged
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer}, description: At most 1000; 100 by default}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/PolicyRun'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/queue:
    get:
      summary: 'The queue''s sums, and 200 of its open tickets'
      tags: [queue]
      x-access: user
      parameters:
        - {name: skip, in: query, schema: {type: integer}, description: How many tickets to pass over}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Queue'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/tickets:
    post:
      summary: 'Asks for files to be archived, restored or removed'
      tags: [queue]
      x-access: user
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                verb: {type: string, enum: [archive, restore, remove]}
                paths: {type: array, items: {type: string}}
                archive_id: {type: integer}
                label: {type: string}
                name: {type: string, description: Makes it safe to repeat}
                skips_catalog: {type: boolean}
                tree: {type: string, description: 404 unless the manager serves this one}
                archive_url: {type: string, description: The same}
                urgency: {type: string, enum: [blocked, job, restore, archive]}
                planned_start: {type: integer}
                awaits_movers: {type: boolean, description: Keeps the spare mover off it; privileged}
                files: {type: array, items: {}, description: 'In place of paths, each [path, id, size]; privileged'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [id]
                properties:
                  id: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/tickets/{id}:
    get:
      summary: 'A ticket, with 500 of its failures'
      tags: [queue]
      x-access: user
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - {name: wait_ms, in: query, schema: {type: integer}, description: Waits up to 20000 for its end}
        - {name: skip, in: query, schema: {type: integer}, description: How many failures to pass over}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Ticket'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/queue/cancel:
    post:
      summary: 'Cancels by ticket, by paths or by both'
      tags: [queue]
      x-access: user
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                id: {type: integer}
                paths: {type: array, items: {type: string}}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [tickets]
                properties:
                  tickets: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/queue/readers:
    post:
      summary: Shows a gate's reader for as long as the call lasts
      tags: [queue]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                path: {type: string}
                uid: {type: integer}
                size: {type: integer}
                waited_ms: {type: integer}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/movers/drain:
    post:
      summary: Gives a mover no more work
      tags: [movers]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mover: {$ref: '#/components/schemas/Mover'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [leases]
                properties:
                  leases: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/movers/resume:
    post:
      summary: Undoes that
      tags: [movers]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mover: {$ref: '#/components/schemas/Mover'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [leases]
                properties:
                  leases: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/leases:
    post:
      summary: Waits for a batch
      tags: [movers]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mover: {$ref: '#/components/schemas/Mover'}
                wanted: {type: string, enum: [any, restores, blocked]}
                wait_ms: {type: integer}
                vantage: {type: object, properties: {root: {type: string}, kernel: {type: string}, uid: {type: integer}}}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  lease: {type: string}
                  verb: {type: string, enum: [archive, restore, remove]}
                  archive_id: {type: integer}
                  files: {type: array, items: {}}
                  is_over: {type: boolean}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/leases/{id}:
    post:
      summary: Reports on a batch. To be repeated until it is settled; 409 if the lease is void
      tags: [movers]
      x-access: privileged
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                outcomes: {type: string}
                failures: {type: array, items: {}}
                records: {description: Lines for the manifest}
                problem: {type: object, properties: {code: {type: integer}, error: {type: string}}}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [is_settled]
                properties:
                  is_settled: {type: boolean}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/movers/renew:
    post:
      summary: 'Renews leases, and answers as soon as one is void'
      tags: [movers]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mover: {$ref: '#/components/schemas/Mover'}
                leases: {type: object, additionalProperties: {type: integer}}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [void, lease_ms]
                properties:
                  void: {type: array, items: {type: string}}
                  lease_ms: {type: integer}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/movers/leave:
    post:
      summary: Says that a mover has stopped
      tags: [movers]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mover: {$ref: '#/components/schemas/Mover'}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Empty'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/jobs:
    post:
      summary: 'Starts staging a job, with the listings of the node `lead` if that is given'
      tags: [node]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                job: {type: object}
                lead: {type: object, properties: {hostname: {type: string}, address: {type: string}}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/NodeJob'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/jobs/{key}:
    get:
      summary: A job's state. Its id also works while it is there
      tags: [node]
      x-access: privileged
      parameters:
        - {name: key, in: path, required: true, schema: {type: string}}
        - {name: until, in: query, schema: {type: string, enum: [listed, staged, written-back]}, description: Waits up to ten seconds for that}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/NodeJob'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/jobs/{key}/files/{name}:
    get:
      summary: 'A job''s `surveys` or `listing-N`, for its other nodes'
      tags: [node]
      x-access: privileged
      parameters:
        - {name: key, in: path, required: true, schema: {type: string}}
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done
          content: {'*/*': {}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/jobs/{key}/verdict:
    put:
      summary: What all of a job's nodes have to tell its owner
      tags: [node]
      x-access: privileged
      parameters:
        - {name: key, in: path, required: true, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                warnings: {type: array, items: {type: string}}
                failures: {type: array, items: {type: string}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/NodeJob'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/jobs/{key}/release:
    post:
      summary: Lets a job be finished once its processes are gone
      tags: [node]
      x-access: privileged
      parameters:
        - {name: key, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/NodeJob'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/agenda:
    put:
      summary: 'The planner''s wishes, soonest first. Answers how many read-only trees are held for each'
      tags: [node]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                wishes: {type: array, items: {type: string}}
                active: {type: string, nullable: true}
                bandwidth: {type: integer}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [held]
                properties:
                  held: {type: object, additionalProperties: {type: integer}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/output:
    get:
      summary: The jobs whose output it holds
      tags: [node]
      x-access: privileged
      responses:
        '200':
          description: Done
          content: {application/json: {schema: {$ref: '#/components/schemas/Holders'}}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/checkup:
    post:
      summary: The node's part of millrace doctor
      tags: [node]
      x-access: privileged
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                plugstack: {type: string}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [version, began_at, ended_at, rwid, findings]
                properties:
                  version: {type: string}
                  began_at: {type: integer}
                  ended_at: {type: integer}
                  rwid: {type: integer}
                  findings: {type: array, items: {$ref: '#/components/schemas/Finding'}}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/datasets/{name}:
    get:
      summary: 'Whether it has a listing of a dataset, after up to a second'
      tags: [node]
      x-access: root
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - {name: digest, in: query, schema: {type: string}, description: The listing's}
        - {name: job, in: query, schema: {type: string}, description: The key of the job that brings it}
        - {name: urgent, in: query, schema: {type: string}, description: 'If given, lifts a prefetch''s limit'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [state]
                properties:
                  state: {type: string, enum: [ready, coming, absent, unknown]}
        default: {$ref: '#/components/responses/Refusal'}
  /v1/node/line:
    post:
      summary: 'Turns the connection into a line for file data, with status 101'
      tags: [node]
      x-access: root
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                compress: {type: boolean}
                key: {type: string}
      responses:
        '101': {description: The line is open}
        default: {$ref: '#/components/responses/Refusal'}
components:
  securitySchemes:
    munge: {type: http, scheme: munge, description: A credential that is bound to the request}
    token: {type: http, scheme: bearer, description: Only on the dashboard's port and only for GET}
  responses:
    Refusal:
      description: 400, 401, 403, 404, 409, 413 or 500; or 503 from a standby, which has done nothing
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Empty: {type: object, properties: {}}
    Directive:
      type: object
      required: [path, mode]
      properties:
        path: {type: string}
        mode: {type: string, enum: [ro, rw, out]}
        create: {type: boolean}
        recursive: {type: boolean}
        strict: {type: boolean}
        assume_unchanged: {type: boolean}
        archive: {type: boolean}
        attached: {type: boolean}
        written_back: {type: boolean}
        placement: {type: string}
        tree: {type: string, nullable: true}
        sync_every_ms: {type: integer}
        files: {type: integer}
        bytes: {type: integer}
        copied_files: {type: integer}
        copied_bytes: {type: integer}
        peer_files: {type: integer}
        peer_bytes: {type: integer}
        stage_ms: {type: integer}
        written_files: {type: integer}
        written_bytes: {type: integer}
        deleted_files: {type: integer}
        conflicts: {type: integer}
        peers: {type: array, items: {type: string}}
    NodeJob:
      type: object
      required: [state, paths, warnings]
      properties:
        name: {type: string}
        key: {type: string}
        id: {type: string}
        state: {type: string}
        purpose: {type: string}
        uid: {type: integer}
        gid: {type: integer}
        restarts: {type: integer}
        node_count: {type: integer}
        created_at: {type: integer}
        staged_at: {type: integer}
        ended_at: {type: integer}
        finished_at: {type: integer}
        is_relayed: {type: boolean}
        is_abandoned: {type: boolean}
        listed: {type: boolean}
        failure: {type: string, nullable: true}
        error: {type: string, nullable: true}
        warnings: {type: array, items: {type: string}}
        paths: {type: array, items: {$ref: '#/components/schemas/Directive'}}
    Progress:
      type: object
      required: [state]
      properties:
        state: {type: string, enum: [searching, moving, paused, done]}
        ticket: {type: integer}
        files: {type: integer}
        files_done: {type: integer}
        bytes: {type: integer}
        bytes_done: {type: integer}
        failed: {type: integer}
        began_at: {type: integer}
        ended_at: {type: integer}
        estimate_ms: {type: integer, nullable: true}
        error: {type: string}
    Phase:
      type: object
      required: [phase, began_at, ended_at]
      properties:
        phase: {type: string, enum: [queued, recall, stage-in, run, write-back]}
        began_at: {type: integer}
        ended_at: {type: integer, nullable: true}
    Samples:
      type: object
      required: [node, began_at, points]
      properties:
        node: {type: string}
        began_at: {type: integer}
        points: {type: array, items: {type: array, items: {}, description: 'Milliseconds, per cent busy, and bytes read or written'}}
    JobGpus:
      type: object
      required: [gpus, wait_ms, peak_memory, gpu_ms, busy_ms, unknown_ms, idle_io_ms, read_bytes, written_bytes, millijoules, samples]
      properties:
        gpus: {type: integer}
        wait_ms: {type: integer}
        peak_memory: {type: integer}
        gpu_ms: {type: integer}
        busy_ms: {type: integer}
        unknown_ms: {type: integer}
        idle_io_ms: {type: integer}
        read_bytes: {type: integer}
        written_bytes: {type: integer}
        millijoules: {type: integer}
        samples: {type: array, items: {$ref: '#/components/schemas/Samples'}}
    Job:
      type: object
      required: [id, user, state, paths, nodes]
      properties:
        id: {type: string}
        key: {type: string}
        name: {type: string}
        user: {type: string}
        state: {type: string}
        uid: {type: integer}
        restarts: {type: integer}
        created_at: {type: integer}
        paths: {type: array, items: {$ref: '#/components/schemas/Directive'}}
        nodes: {type: array, items: {$ref: '#/components/schemas/NodeJob'}}
        recall: {$ref: '#/components/schemas/Progress'}
        archive: {$ref: '#/components/schemas/Progress'}
        prefetch: {type: object, properties: {start_at: {type: integer}, nodes: {type: array, items: {type: object, properties: {name: {type: string}, state: {type: string}}}}}}
        timeline: {type: array, items: {$ref: '#/components/schemas/Phase'}}
        cache: {type: object, properties: {files: {type: integer}, bytes: {type: integer}, hit_files: {type: integer}, hit_bytes: {type: integer}}}
        gpu: {$ref: '#/components/schemas/JobGpus'}
    Jobs:
      type: object
      required: [jobs, next]
      properties:
        jobs: {type: array, items: {$ref: '#/components/schemas/Job'}}
        next: {type: string, nullable: true}
    Holders:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {type: string}}
    Status:
      type: object
      required: [jobs, prefetch, starts, hits]
      properties:
        jobs: {type: object, additionalProperties: {type: integer}}
        prefetch: {type: object, additionalProperties: {type: integer}}
        starts: {type: integer}
        hits: {type: integer}
    Overview:
      type: object
      required: [tiers, traffic, alerts, status]
      properties:
        tiers: {type: array, items: {type: object, properties: {name: {type: string, enum: [node_caches, file_system, archive]}, used: {type: integer, nullable: true}, capacity: {type: integer, nullable: true}}}}
        traffic: {$ref: '#/components/schemas/Traffic'}
        alerts: {type: array, items: {type: object, properties: {severity: {type: string, enum: [error, warning]}, text: {type: string}, fix: {type: string}}}}
        status: {$ref: '#/components/schemas/Status'}
    Traffic:
      type: object
      required: [began_at, step_ms, staged, written_back, archived, restored]
      properties:
        began_at: {type: integer}
        step_ms: {type: integer}
        staged: {type: array, items: {type: integer}}
        written_back: {type: array, items: {type: integer}}
        archived: {type: array, items: {type: integer}}
        restored: {type: array, items: {type: integer}}
    Gpu:
      type: object
      required: [name, uuid, is_mig, busy, memory_used, memory_total, milliwatts, jobs]
      properties:
        name: {type: string}
        uuid: {type: string}
        is_mig: {type: boolean}
        busy: {type: integer, nullable: true}
        memory_used: {type: integer, nullable: true}
        memory_total: {type: integer, nullable: true}
        milliwatts: {type: integer, nullable: true}
        jobs: {type: array, items: {type: object, properties: {id: {type: integer}, uid: {type: integer}}}}
    Node:
      type: object
      required: [gpus]
      properties:
        name: {type: string}
        version: {type: string}
        gpu_problem: {type: string}
        heard_at: {type: integer}
        sampled_at: {type: integer}
        interval_ms: {type: integer}
        is_silent: {type: boolean}
        cache: {type: object, properties: {used: {type: integer}, size: {type: integer}, datasets: {type: integer}}}
        sums: {type: object, additionalProperties: {type: integer}}
        gpus: {type: array, items: {$ref: '#/components/schemas/Gpu'}}
        uses: {type: array, items: {}, description: Only in a report. Each job's use of the node's GPUs}
    Rank:
      type: object
      required: [user, idle_io_ms, wait_ms]
      properties:
        id: {type: string}
        name: {type: string}
        user: {type: string}
        has_directives: {type: boolean}
        jobs: {type: integer}
        jobs_with_directives: {type: integer}
        uid: {type: integer}
        gpu_ms: {type: integer}
        busy_ms: {type: integer}
        unknown_ms: {type: integer}
        idle_io_ms: {type: integer}
        wait_ms: {type: integer}
        read_bytes: {type: integer}
    Entry:
      type: object
      required: [name, user, is_directory, state, entries, bytes, disk_bytes, linked, mtime]
      properties:
        name: {type: string}
        user: {type: string}
        is_directory: {type: boolean}
        state: {type: string, nullable: true}
        entries: {type: integer}
        bytes: {type: integer}
        disk_bytes: {type: integer}
        linked: {type: integer}
        mtime: {type: integer}
    Group:
      type: object
      required: [name, entries, bytes]
      properties:
        name: {type: string}
        entries: {type: integer}
        bytes: {type: integer}
    PolicyRun:
      type: object
      required: [policy, done, end]
      properties:
        policy: {type: string}
        ran: {type: boolean}
        done: {type: integer}
        bytes: {type: integer}
        skipped: {type: integer}
        claimed: {type: integer}
        failed: {type: integer}
        end: {type: string, enum: [done, limit, low_mark, failures]}
        began_at: {type: integer}
        ended_at: {type: integer}
        error: {type: string}
        actions: {type: array, items: {type: object, properties: {path: {type: string}, rule: {type: string}, action: {type: string}, size: {type: integer}}}}
    Feed:
      type: object
      required: [path, live, scanning, source, reason, problem, behind_ms, scanned_at, waiting, applied, overflows, turns]
      properties:
        path: {type: string}
        live: {type: boolean}
        scanning: {type: boolean}
        source: {type: string, nullable: true}
        reason: {type: string, nullable: true}
        problem: {type: string, nullable: true}
        behind_ms: {type: integer, nullable: true}
        scanned_at: {type: integer}
        waiting: {type: integer}
        applied: {type: integer}
        overflows: {type: integer}
        turns: {type: integer}
    Depth:
      type: object
      required: [tickets, depth, running, bytes, oldest_wait_ms]
      properties:
        uid: {type: integer}
        tickets: {type: integer}
        depth: {type: integer}
        running: {type: integer}
        bytes: {type: integer}
        oldest_wait_ms: {type: integer}
    Ticket:
      type: object
      required: [id, verb, state]
      properties:
        verb: {type: string, enum: [archive, restore, remove]}
        urgency: {type: string, enum: [blocked, job, restore, archive]}
        reach: {type: string, enum: [own, readable, all]}
        state: {type: string, enum: [new, walking, working, closing, done, cancelled]}
        name: {type: string, nullable: true}
        label: {type: string, nullable: true}
        scope: {type: string, nullable: true}
        problem: {type: string, nullable: true}
        awaits_movers: {type: boolean}
        skips_catalog: {type: boolean}
        id: {type: integer}
        uid: {type: integer}
        gid: {type: integer}
        archive_id: {type: integer}
        planned_start: {type: integer}
        submitted_at: {type: integer}
        ended_at: {type: integer}
        rewalks: {type: integer}
        queued: {type: integer}
        bytes_queued: {type: integer}
        merged: {type: integer}
        moved: {type: integer}
        bytes_moved: {type: integer}
        updated: {type: integer}
        unchanged: {type: integer}
        deleted: {type: integer}
        failed: {type: integer}
        cancelled: {type: integer}
        running: {type: integer}
        bytes_running: {type: integer}
        estimate_ms: {type: integer}
        failures: {type: array, items: {}}
    Mover:
      type: object
      required: [name]
      properties:
        name: {type: string}
        slots: {type: integer}
        ticket: {type: integer}
        leases: {type: integer}
        is_spare: {type: boolean}
        is_drained: {type: boolean}
    Queue:
      type: object
      required: [tickets, depth, running, bytes, oldest_wait_ms, urgencies, users, open, rates, alerts, movers, readers]
      properties:
        tickets: {type: integer}
        depth: {type: integer}
        running: {type: integer}
        bytes: {type: integer}
        oldest_wait_ms: {type: integer}
        urgencies: {type: object, additionalProperties: {$ref: '#/components/schemas/Depth'}}
        users: {type: array, items: {$ref: '#/components/schemas/Depth'}}
        open: {type: array, items: {$ref: '#/components/schemas/Ticket'}}
        rates: {type: object, additionalProperties: {type: object, properties: {requests_per_second: {type: number}, bytes_per_second: {type: number}, requests: {type: integer}, bytes: {type: integer}}}}
        alerts: {type: array, items: {type: object, properties: {archive_id: {type: integer}, verb: {type: string, enum: [archive, restore, remove]}, since: {type: integer}, text: {type: string}}}}
        movers: {type: array, items: {$ref: '#/components/schemas/Mover'}}
        readers: {type: array, items: {type: object, properties: {path: {type: string}, uid: {type: integer}, size: {type: integer}, since: {type: integer}}}}
    Finding:
      type: object
      required: [check, status, text]
      properties:
        check: {type: string}
        text: {type: string}
        cause: {type: string}
        fix: {type: string}
        status: {type: string, enum: [ok, skipped, warning, problem]}
