asyncapi: 3.0.0
info:
  title: streamer
  version: 0.1.0
  description: >
    The topics of the streamer service, under its default prefix. Payloads in are MessagePack or JSON. Payloads out are
    MessagePack, or JSON with `--encoding json`. Times are seconds on each track's own clock. A name in a topic is
    percent-encoded where it holds `/`, `+`, `#` or a control character.
defaultContentType: application/msgpack

servers:
  local:
    host: 127.0.0.1:1883
    protocol: mqtt

channels:
  sensor:
    address: streamer/sensor/{track}
    parameters: &track
      track: {description: The track's id.}
    messages:
      reading: {payload: {$ref: "#/components/schemas/reading"}}
  frame:
    address: streamer/frame/{sensor}
    parameters: &sensor
      sensor: {description: The sensor's name.}
    messages:
      frame: {payload: {$ref: "#/components/schemas/frame"}}
  trackStage:
    address: streamer/stage/{track}
    parameters: *track
    messages:
      stage: {payload: {$ref: "#/components/schemas/stage"}}
  stage:
    address: streamer/stage
    description: The stage of all tracks.
    messages:
      stage: {payload: {$ref: "#/components/schemas/stage"}}
  belief:
    address: streamer/belief/{track}
    description: A belief for each reading or stage change. An empty payload clears it when the track expires.
    parameters: *track
    messages:
      belief: {payload: {$ref: "#/components/schemas/belief"}}
      cleared: {contentType: text/plain, payload: {const: ""}}
  beliefFrame:
    address: streamer/belief-frame/{sensor}
    description: The only belief message for a frame. It is split by rows if it exceeds the broker's packet size.
    parameters: *sensor
    messages:
      beliefFrame: {payload: {$ref: "#/components/schemas/beliefFrame"}}
  event:
    address: streamer/event/{track}
    parameters: *track
    messages:
      event: {payload: {$ref: "#/components/schemas/event"}}
  rejected:
    address: streamer/rejected
    description: Why a message was refused. Rate-limited.
    messages:
      rejection: {payload: {$ref: "#/components/schemas/rejection"}}
  status:
    address: streamer/status/{worker}
    description: "`offline` is also the last will."
    parameters:
      worker: {description: The service's name.}
    messages:
      status: {contentType: text/plain, payload: {enum: [online, offline]}}
  incident:
    address: streamer/incident/{id}
    description: Retained while the incident is open. An empty payload clears it after the closing.
    parameters:
      id: {description: The incident's id.}
    messages:
      incident: {payload: {$ref: "#/components/schemas/incident"}}
      cleared: {contentType: text/plain, payload: {const: ""}}
  silence:
    address: streamer/silence/{sensor}
    description: Retained while the sensor is silent. An empty payload clears it after the return.
    parameters: *sensor
    messages:
      silence: {payload: {$ref: "#/components/schemas/silence"}}
      cleared: {contentType: text/plain, payload: {const: ""}}

operations:
  receiveReading: {action: receive, channel: {$ref: "#/channels/sensor"}, bindings: &plain {mqtt: {qos: 1}}}
  receiveFrame: {action: receive, channel: {$ref: "#/channels/frame"}, bindings: *plain}
  receiveTrackStage: {action: receive, channel: {$ref: "#/channels/trackStage"}, bindings: *plain}
  receiveStage: {action: receive, channel: {$ref: "#/channels/stage"}, bindings: *plain}
  sendBelief: {action: send, channel: {$ref: "#/channels/belief"}, bindings: &retained {mqtt: {qos: 1, retain: true}}}
  sendBeliefFrame: {action: send, channel: {$ref: "#/channels/beliefFrame"}, bindings: *plain}
  sendEvent: {action: send, channel: {$ref: "#/channels/event"}, bindings: *plain}
  sendRejection: {action: send, channel: {$ref: "#/channels/rejected"}, bindings: *plain}
  sendStatus: {action: send, channel: {$ref: "#/channels/status"}, bindings: *retained}
  sendIncident: {action: send, channel: {$ref: "#/channels/incident"}, bindings: *retained}
  sendSilence: {action: send, channel: {$ref: "#/channels/silence"}, bindings: *retained}

components:
  schemas:
    reading:
      type: object
      required: [values]
      properties:
        t: &time {type: [number, "null"], description: Event time; stamped by the service if absent.}
        sensor: {type: string}
        values:
          description: Any of the model's inputs, as numbers or states. Null keeps the last value.
          type: object
          additionalProperties: &value {type: [number, string, "null"]}
        units: &units {type: object, additionalProperties: {type: string}, description: The units of some values.}
        ages:
          description: How many seconds before `t` each value was measured.
          type: object
          additionalProperties: {type: number, minimum: 0}
        stage: {type: string}
      examples:
        - {t: 12.5, sensor: radar-1, values: {range: 1200.0, warning: "N"}}
        - {values: {speed: 14, altitude: null}, ages: {speed: 0.5}, stage: S1}
    frame:
      description: Many readings, in columns of one length.
      type: object
      required: [track, values]
      properties:
        track: {type: array, items: {type: string}}
        t: {type: [number, array, "null"], items: *time}
        sensor: {type: [string, array], items: {type: string}}
        values:
          type: object
          additionalProperties: {type: array, items: *value}
        units: *units
        ages:
          type: object
          additionalProperties: {type: [number, array], items: {type: [number, "null"]}}
        stage: {type: array, items: {type: [string, "null"]}}
      examples:
        - {t: 12.5, track: [a, b], values: {range: [1200.0, 300.0], speed: [14, null]}}
    stage:
      oneOf:
        - type: object
          required: [stage]
          properties: {t: *time, stage: {type: string}}
        - {type: string, description: The stage as bare text.}
      examples: [{t: 12.5, stage: S2}, S3]

    belief:
      type: object
      required: [track, t, valid_until, seq, stage, model, beliefs, id]
      properties:
        id: &id {type: string, description: "Unique to this message, and the same when it is repeated."}
        track: {type: string}
        t: {type: number, description: The track's newest event time.}
        valid_until: {type: number, description: The event time at which this belief goes stale.}
        seq: &seq {type: integer, minimum: 0, description: Counts the track's updates.}
        stage: {type: [string, "null"]}
        model: {type: string, description: The model's fingerprint.}
        beliefs:
          description: A result for each of the model's outputs.
          type: object
          additionalProperties: {$ref: "#/components/schemas/result"}
        position: {$ref: "#/components/schemas/position"}
        zone: {$ref: "#/components/schemas/zone"}
        same_as: {type: array, items: {type: string}, description: Other tracks of the same object.}
        authorized:
          description: The row of the authorized list that covers the track.
          type: object
          properties: &authorization {id: {type: string}, name: {type: [string, "null"]}}
        crewed: {const: true, description: "Crewed traffic, whose verdicts are null."}
    position:
      description: The tracker's estimate, for a track with positions. A local track has `x` and `y`, not `lat` and `lon`.
      type: object
      required: [height, speed, course, t]
      oneOf: [{required: [lat, lon]}, {required: [x, y]}]
      properties:
        lat: {type: number, description: Degrees north.}
        lon: {type: number, description: Degrees east.}
        x: {type: number, description: Metres east of the origin.}
        y: {type: number, description: Metres north of the origin.}
        height: {type: [number, "null"], description: Metres above the ground or the take-off point.}
        speed: {type: [number, "null"], minimum: 0, description: Metres a second over the ground.}
        course: {type: [number, "null"], description: Degrees clockwise from north.}
        t: {type: number, description: The event time of the newest position.}
    zone:
      description: The most urgent zone of the site, for a track with positions.
      type: object
      required: [name, distance, inside, entry_probability, time_to_entry]
      properties:
        name: {type: string}
        distance: {type: number, minimum: 0, description: Metres to the zone; 0 inside it.}
        inside: {type: boolean}
        entry_probability: {type: number, minimum: 0, maximum: 1, description: Of an entry within the zone's horizon.}
        time_to_entry: {type: [number, "null"], minimum: 0, description: Seconds; null if no entry is forecast.}
    result:
      description: Only an evidence node has belief, plausibility and ignorance.
      type: object
      required: [state, probability]
      properties:
        state: &verdict {type: [string, "null"], description: The verdict; null where the evidence supports none.}
        probability: &byState {type: object, additionalProperties: &share {type: number, minimum: 0, maximum: 1}}
        belief: *byState
        plausibility: *byState
        ignorance: *share
        conflict: *share
        coverage: *share
    beliefFrame:
      description: A belief in which each per-track value is a column.
      type: object
      required: [track, t, valid_until, seq, stage, model, beliefs, id]
      properties:
        id: *id
        track: {type: array, items: {type: string}}
        t: {type: array, items: {type: number}}
        valid_until: {type: array, items: {type: number}}
        seq: {type: array, items: *seq}
        stage: {type: array, items: {type: [string, "null"]}}
        model: {type: string}
        beliefs:
          type: object
          additionalProperties:
            type: object
            required: [state, probability]
            properties:
              state: {type: array, items: *verdict}
              probability: &columnsByState {type: object, additionalProperties: &shares {type: array, items: *share}}
              belief: *columnsByState
              plausibility: *columnsByState
              ignorance: *shares
              conflict: *shares
              coverage: *shares
        position:
          description: Null in the rows without a value. Absent if no row has a position, as is a coordinate that no row has.
          type: object
          required: [height, speed, course, t]
          anyOf: [{required: [lat, lon]}, {required: [x, y]}]
          properties:
            lat: &nullableNumbers {type: array, items: {type: [number, "null"]}}
            lon: *nullableNumbers
            x: *nullableNumbers
            y: *nullableNumbers
            height: *nullableNumbers
            speed: *nullableNumbers
            course: *nullableNumbers
            t: *nullableNumbers
        zone:
          description: Null in the rows without a value. Absent if no row has a zone.
          type: object
          required: [name, distance, inside, entry_probability, time_to_entry]
          properties:
            name: {type: array, items: {type: [string, "null"]}}
            distance: *nullableNumbers
            inside: {type: array, items: {type: [boolean, "null"]}}
            entry_probability: {type: array, items: {type: [number, "null"], minimum: 0, maximum: 1}}
            time_to_entry: *nullableNumbers
        same_as: {type: array, items: {type: [array, "null"], items: {type: string}}}
        authorized: {type: array, items: {type: [object, "null"], properties: *authorization}}
        crewed: {type: array, items: {enum: [true, null]}}
    event:
      description: A verdict event also names the output, its new state and its previous one.
      type: object
      required: [track, t, seq, event, id]
      properties:
        id: *id
        track: {type: string}
        t: {type: number}
        seq: *seq
        event: {enum: [appeared, verdict, expired]}
        output: {type: string}
        state: *verdict
        previous: *verdict
    incident:
      description: Keys that end in `_t` are event times, and those that end in `_at` are Unix seconds.
      type: object
      required: [type, timestamp, revision, id, zone, tracks, state, severity, cause, opened_t, opened_at]
      properties:
        type: {enum: [incident.opened, incident.updated, incident.escalated, incident.closed]}
        timestamp: &timestamp {type: string, format: date-time}
        revision: {type: integer, minimum: 1, description: Rises with each change of the incident.}
        id: {type: string}
        zone: {type: [string, "null"]}
        tracks: {type: array, items: {type: string}, description: The first one opened the incident.}
        state: {enum: [open, closed]}
        severity: {enum: [warning, critical]}
        cause: {enum: [rule, duplicate_id, left_authorized]}
        rule: {type: [string, "null"]}
        opened_t: {type: number}
        updated_t: {type: number}
        entered_t: &nullableNumber {type: [number, "null"]}
        closed_t: *nullableNumber
        opened_at: {type: number}
        updated_at: {type: number}
        entered_at: *nullableNumber
        closed_at: *nullableNumber
        closest_distance: *nullableNumber
        time_to_entry: *nullableNumber
        position: {oneOf: [{$ref: "#/components/schemas/position"}, {type: "null"}]}
        paths: {type: object, additionalProperties: {type: array, items: {type: object}}, description: By track.}
        beliefs: {type: object, additionalProperties: {$ref: "#/components/schemas/result"}}
        explanation: {type: object, description: Its `summary` says why the incident opened.}
        acknowledgement: {type: [object, "null"], description: "Has `by`, `note` and `at`."}
    silence:
      type: object
      required: [type, timestamp, id, sensor, last_received_at, detected_at]
      properties:
        type: {enum: [sensor.silent, sensor.returned]}
        kind: {enum: [silent, returned]}
        timestamp: *timestamp
        id: {type: string, description: The same for a silence and its end.}
        sensor: {type: string}
        last_received_at: {type: number, description: Unix seconds.}
        detected_at: {type: number, description: Unix seconds.}
    rejection:
      type: object
      required: [topic, reason, suppressed]
      properties:
        topic: {type: string}
        reason: {type: string}
        suppressed: {type: integer, minimum: 0, description: Rejections left out since the last one published.}
