-- Run at every connect. Several nodes may do so at once.
BEGIN;
SELECT pg_advisory_xact_lock(hashtext('callboard'));
DO $setup$ BEGIN
IF to_regclass('callboard') IS NOT NULL THEN RETURN; END IF;

-- Bytes, since Postgres's text cannot hold NUL.
CREATE TABLE callboard (
    space bytea NOT NULL, kind bytea NOT NULL, key bytea NOT NULL, item bytea NOT NULL,
    version bigint NOT NULL, due bigint, value bytea NOT NULL,
    PRIMARY KEY (space, kind, key, item)
);
CREATE INDEX callboard_due ON callboard (space, kind, due, key, item) WHERE due IS NOT NULL;

-- A batch is one statement, so a client that freezes holds no lock. Each step belongs to the
-- transaction with its number, and expects a version, puts a value, or deletes.
CREATE FUNCTION callboard_commit(
    count int, numbers int[], expects bool[], spaces bytea[], kinds bytea[], keys bytea[], items bytea[],
    versions bigint[], dues bigint[], contents bytea[]
) RETURNS bool[] LANGUAGE plpgsql AS $$
DECLARE
    applied bool[] := array_fill(true, ARRAY[count]);
    step record;
    seen bigint;
BEGIN
    FOR step IN SELECT * FROM unnest(numbers, expects, spaces, kinds, keys, items, versions, dues, contents)
        AS steps(number, is_expect, space, kind, key, item, version, due, value)
    LOOP
        CONTINUE WHEN NOT applied[step.number];
        IF step.is_expect AND step.version IS NULL THEN
            -- A row that is absent cannot be locked. One that was inserted holds its address until the end.
            INSERT INTO callboard VALUES (step.space, step.kind, step.key, step.item, 0, NULL, '') ON CONFLICT DO NOTHING;
            applied[step.number] := FOUND;
            IF FOUND THEN
                DELETE FROM callboard WHERE (space, kind, key, item) = (step.space, step.kind, step.key, step.item);
            END IF;
        ELSIF step.is_expect THEN
            SELECT version INTO seen FROM callboard
                WHERE (space, kind, key, item) = (step.space, step.kind, step.key, step.item) FOR UPDATE;
            applied[step.number] := seen IS NOT DISTINCT FROM step.version;
        ELSIF step.value IS NULL THEN
            DELETE FROM callboard WHERE (space, kind, key, item) = (step.space, step.kind, step.key, step.item);
        ELSE
            INSERT INTO callboard VALUES (step.space, step.kind, step.key, step.item, step.version, step.due, step.value)
                ON CONFLICT (space, kind, key, item)
                DO UPDATE SET version = step.version, due = step.due, value = step.value;
        END IF;
    END LOOP;
    RETURN applied;
END $$;
END $setup$;
COMMIT;
