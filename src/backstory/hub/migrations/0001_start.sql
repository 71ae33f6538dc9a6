-- Every key begins with the project. Users' text is bytea, because `text` cannot hold NUL.
CREATE EXTENSION IF NOT EXISTS vector;

-- A writer holds its project's row until it commits, so `seq` is the order of commits too.
CREATE TABLE projects (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    last_seq bigint NOT NULL DEFAULT 0,
    documents bigint NOT NULL DEFAULT 0,
    words bigint NOT NULL DEFAULT 0,
    actors text[] NOT NULL DEFAULT '{}'
) WITH (fillfactor = 20);

CREATE TABLE tokens (
    id text PRIMARY KEY,
    hash bytea NOT NULL UNIQUE,
    actor text NOT NULL,
    access text NOT NULL CHECK (access IN ('read', 'write', 'metrics')),
    projects integer[] NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    revoked timestamptz
);

-- `words` is a 4-byte hash of each word. A term is that with the project above it, so no two
-- projects share a list of postings. The cost keeps the planner from testing rows one by one.
CREATE FUNCTION terms(project integer, words bytea) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 100000 AS $$
DECLARE
    plain bytea := words || ''::bytea;  -- Decompressed once, and not for each byte.
    found bigint[] := '{}';
BEGIN
    FOR i IN 0 .. length(plain) - 4 BY 4 LOOP
        found := found || (project::bigint << 32 | (get_byte(plain, i + 3)::bigint << 24)
            | (get_byte(plain, i + 2) << 16) | (get_byte(plain, i + 1) << 8) | get_byte(plain, i));
    END LOOP;
    RETURN found;
END $$;

CREATE TABLE records (
    seq bigint NOT NULL,  -- When it was stored, in microseconds; unique within a project.
    place bigint NOT NULL,  -- How many documents the project had been given before it.
    ts bigint NOT NULL,  -- When it happened, in milliseconds.
    project integer NOT NULL,
    key bytea NOT NULL,  -- Of its run, its author and its id.
    appended boolean NOT NULL,
    in_timeline boolean NOT NULL,
    beaten boolean NOT NULL DEFAULT false,  -- Knowledge that has a greater version.
    run text COLLATE "C" NOT NULL,
    item text NOT NULL,
    author text NOT NULL,
    owner text COLLATE "C" NOT NULL,  -- Its session, or else what it alone belongs to.
    kind text NOT NULL,  -- Empty if it is not to be found.
    entry_type text NOT NULL,
    agent text NOT NULL,
    source text NOT NULL,
    upsert_key text NOT NULL,
    names text NOT NULL,  -- What a forget record can call it by, one a line.
    words bytea NOT NULL,
    content bytea NOT NULL,  -- Empty where it follows from the metadata.
    metadata bytea NOT NULL,
    PRIMARY KEY (project, seq),
    UNIQUE (project, key)
);
CREATE INDEX records_by_run ON records (project, run, seq);
CREATE INDEX records_by_owner ON records (project, owner);
CREATE INDEX records_prompts ON records (project, ts) WHERE kind = 'prompt';
-- Each search reads the whole pending list, so it is kept short.
CREATE INDEX records_by_term ON records USING gin (terms(project, words))
    WITH (gin_pending_list_limit = 512);

CREATE TABLE forgotten (
    project integer,
    name text,
    stamp bigint NOT NULL,  -- For knowledge: versions up to this time.
    PRIMARY KEY (project, name)
);

CREATE TABLE jobs (
    project integer,
    id uuid,
    run text NOT NULL,
    author text NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    seqs bigint[] NOT NULL,
    traces bytea NOT NULL,
    failed boolean NOT NULL,
    PRIMARY KEY (project, id)
);

-- The rest is drawn from `records`, by whichever hub holds the project's row here.
CREATE TABLE indexes (
    project integer PRIMARY KEY,
    through bigint NOT NULL DEFAULT 0,  -- The last `seq` that has its passages.
    owners bigint NOT NULL DEFAULT 0,
    passages bigint NOT NULL DEFAULT 0,
    words bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

CREATE TABLE owners (
    project integer,
    name text,
    number bigint NOT NULL,
    passages integer NOT NULL,
    wording bytea NOT NULL,
    PRIMARY KEY (project, name),
    UNIQUE (project, number)
);

CREATE TABLE passages (
    id bigint,  -- Its owner's number, then 20 bits of its place there.
    ts bigint NOT NULL,
    project integer,
    hash bytea NOT NULL,
    owner text NOT NULL,
    author text NOT NULL,
    kinds text[] NOT NULL,
    spans bytea NOT NULL,
    words bytea NOT NULL,
    PRIMARY KEY (project, id)
);
CREATE INDEX passages_by_term ON passages USING gin (terms(project, words))
    WITH (gin_pending_list_limit = 512);

CREATE TABLE waiting (
    id bigint,
    urgency bigint NOT NULL,
    project integer,
    body bytea NOT NULL,
    PRIMARY KEY (project, id)
);
CREATE INDEX waiting_by_urgency ON waiting (urgency);

-- A search scans one project's `signs`, a bit for each dimension, in the index alone.
CREATE TABLE vectors (
    id bigint,
    project integer,
    signs bit varying NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (project, id) INCLUDE (signs)
) WITH (autovacuum_vacuum_insert_scale_factor = 0.01);

CREATE TABLE model (identity text NOT NULL);
INSERT INTO model VALUES ('');

-- The planner's statistics keep sample values, which would outlive forgetting.
ALTER TABLE records ALTER content SET STATISTICS 0, ALTER metadata SET STATISTICS 0,
    ALTER words SET STATISTICS 0;
ALTER TABLE passages ALTER words SET STATISTICS 0;
ALTER TABLE owners ALTER wording SET STATISTICS 0;
ALTER TABLE waiting ALTER body SET STATISTICS 0;
ALTER TABLE vectors ALTER signs SET STATISTICS 0, ALTER embedding SET STATISTICS 0;
ALTER INDEX records_by_term ALTER 1 SET STATISTICS 0;
ALTER INDEX passages_by_term ALTER 1 SET STATISTICS 0;
