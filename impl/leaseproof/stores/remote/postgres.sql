-- Format 1. Each namespace has a row with an empty name, which holds its marker.
CREATE TABLE IF NOT EXISTS leaseproof_leases (
    namespace text NOT NULL,
    name bytea NOT NULL,
    record text NOT NULL,
    written_ms double precision NOT NULL,
    value bytea,
    epoch bigint NOT NULL,
    token bigint NOT NULL,
    lease_ms double precision NOT NULL,
    PRIMARY KEY (namespace, name),
    -- So a guard's FOR KEY SHARE blocks a change of token, and not a renewal.
    UNIQUE (namespace, name, token)
) WITH (fillfactor = 50);

-- A restart changes the first part, and a restore, a copy of the database or TRUNCATE the second.
CREATE OR REPLACE FUNCTION leaseproof_server() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT extract(epoch FROM pg_postmaster_start_time()) || ':'
        || pg_relation_filepath('leaseproof_leases')
$$;

-- One statement, so that no client can stall while it holds a lock. Steps are locked in order.
CREATE OR REPLACE FUNCTION leaseproof_exchange(
    space text, server text, marker text, marker_ms double precision, steps json,
    given_ms double precision
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    now_ms double precision := coalesce(given_ms, extract(epoch FROM clock_timestamp()) * 1000);
    there leaseproof_leases;
    step record;
    missed json[] := '{}';
    landed boolean;
    is_alone boolean := json_array_length(steps) = 1;
BEGIN
    PERFORM set_config('extra_float_digits', '1', true);
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    SELECT * INTO there FROM leaseproof_leases WHERE namespace = space AND name = '';
    IF leaseproof_server() <> server OR coalesce(there.record, '') <> marker
        OR coalesce(there.written_ms, 0) <> marker_ms THEN
        RETURN json_build_array(now_ms, NULL, leaseproof_server(), there.record, there.written_ms);
    END IF;
    FOR step IN
        SELECT decode(s.key, 'hex') AS name, s.* FROM json_to_recordset(steps) AS s(
            place int, key text, reads boolean, was text, was_ms double precision, new text,
            begins boolean, not_after_ms double precision, epoch bigint, token bigint,
            lease_ms double precision, value text
        ) ORDER BY s.key COLLATE "C"
    LOOP
        landed := step.new IS NOT NULL AND coalesce(now_ms < step.not_after_ms, true);
        IF landed AND step.was = '' THEN
            INSERT INTO leaseproof_leases VALUES (
                space, step.name, step.new, now_ms, NULL, step.epoch, step.token, step.lease_ms
            ) ON CONFLICT DO NOTHING;
            landed := FOUND;
        ELSIF landed THEN
            -- A locked row must not hold up the others. Its step is sent again, and waits once it
            -- is alone. A change of token never waits, since an open guard blocks it.
            UPDATE leaseproof_leases l SET
                record = step.new,
                written_ms = CASE WHEN step.begins THEN now_ms ELSE l.written_ms END,
                value = coalesce(decode(step.value, 'hex'), l.value),
                epoch = step.epoch, token = step.token, lease_ms = step.lease_ms
            WHERE l.namespace = space AND l.name = step.name
                AND l.record = step.was AND l.written_ms = step.was_ms
                AND CASE WHEN l.token <> step.token THEN EXISTS (
                    SELECT FROM leaseproof_leases k
                    WHERE k.namespace = space AND k.name = step.name AND k.token <> step.token
                        AND k.record = step.was AND k.written_ms = step.was_ms
                    FOR UPDATE SKIP LOCKED
                ) ELSE is_alone OR EXISTS (
                    SELECT FROM leaseproof_leases k
                    WHERE k.namespace = space AND k.name = step.name
                    FOR NO KEY UPDATE SKIP LOCKED
                ) END;
            landed := FOUND;
        END IF;
        IF NOT landed THEN
            SELECT * INTO there FROM leaseproof_leases WHERE namespace = space AND name = step.name;
            missed := missed || json_build_array(
                step.place, there.record, there.written_ms,
                CASE WHEN step.reads THEN encode(there.value, 'hex') END
            );
        END IF;
    END LOOP;
    RETURN json_build_array(now_ms, to_json(missed));
END
$$;

-- Deleting a lease that may be in use would let a rival in, so its row stays while the marker does.
CREATE OR REPLACE FUNCTION leaseproof_pruned() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    has_marker boolean;
BEGIN
    EXECUTE format(
        'SELECT true FROM %s WHERE namespace = $1 AND name = %L', TG_RELID::regclass, ''
    ) INTO has_marker USING OLD.namespace;
    IF has_marker AND extract(epoch FROM clock_timestamp()) * 1000
        < OLD.written_ms + greatest(OLD.lease_ms, (OLD.record::json ->> 5)::bigint) THEN
        RETURN NULL;
    END IF;
    RETURN OLD;
END
$$;

-- A function cannot ask whether it runs under autocommit. So the guard leaves a row here, whose
-- trigger runs at the commit and sees whether any statement has come since.
CREATE OR REPLACE FUNCTION leaseproof_guard_ends() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.guarded_at = statement_timestamp() THEN
        RAISE 'a guard protects only the transaction that it is in; begin one first'
            USING ERRCODE = 'no_active_sql_transaction';
    END IF;
    RETURN NULL;
END
$$;

DO $$ BEGIN
    IF to_regclass('leaseproof_guards') IS NULL THEN
        CREATE UNLOGGED TABLE leaseproof_guards (guarded_at timestamptz);
        GRANT SELECT, INSERT, DELETE ON leaseproof_guards TO PUBLIC;
        CREATE CONSTRAINT TRIGGER leaseproof_guard_ends AFTER INSERT ON leaseproof_guards
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION leaseproof_guard_ends();
    END IF;
    IF NOT EXISTS (
        SELECT FROM pg_trigger
        WHERE tgrelid = 'leaseproof_leases'::regclass AND tgname = 'leaseproof_pruned'
    ) THEN
        CREATE TRIGGER leaseproof_pruned BEFORE DELETE ON leaseproof_leases
            FOR EACH ROW WHEN (OLD.lease_ms > 0) EXECUTE FUNCTION leaseproof_pruned();
    END IF;
END $$;

-- Fails the transaction unless the token is live, and admits no rival until the transaction ends.
-- Its tables look small to the planner, but a scan would read all their dead rows.
CREATE OR REPLACE FUNCTION leaseproof_guard(lease text, fencing_token bigint, space text = 'default')
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    note tid;
    length_ms double precision;
    timeout record;
BEGIN
    SELECT l.lease_ms INTO length_ms FROM leaseproof_leases l, leaseproof_leases m
    WHERE l.namespace = space AND l.name = convert_to(lease, 'UTF8') AND l.token = fencing_token
        AND l.lease_ms > 0
        AND extract(epoch FROM clock_timestamp()) * 1000 < l.written_ms + l.lease_ms
        AND m.namespace = space AND m.name = ''
        AND CASE WHEN m.name = '' THEN (m.record::json ->> 'epoch')::bigint = l.epoch
            AND m.record::json ->> 'server' = leaseproof_server() END
    FOR KEY SHARE OF l;
    IF NOT FOUND THEN
        RAISE 'token % does not hold the lease %', fencing_token, quote_literal(lease)
            USING ERRCODE = 'LP001';
    END IF;
    -- A statement that does more than call the guard, such as a function's, may be a whole
    -- transaction. Quoted text and comments are left out first.
    IF regexp_replace(current_query(), $re$'[^']*'|--[^\n]*|/\*([^*]|\*+[^*/])*\*+/$re$, ' ', 'g')
        ~* ('^\s*select\s+(\*\s*from\s+)?([\w"]+\.)?"?leaseproof_guard"?\s*'
            || '\(([^()]|\([^()]*\))*\)[\w\s":]*[\s;]*$') THEN
        SET CONSTRAINTS leaseproof_guard_ends DEFERRED;
        INSERT INTO leaseproof_guards VALUES (statement_timestamp()) RETURNING ctid INTO note;
        DELETE FROM leaseproof_guards WHERE ctid = note;
    END IF;
    -- A holder that stalls must not block takeover for ever.
    FOR timeout IN SELECT name, current_setting(name, true) AS now FROM unnest(ARRAY[
        'statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout'
    ]) AS name LOOP
        IF timeout.now = '0' OR extract(epoch FROM timeout.now::interval) * 1000 > length_ms THEN
            PERFORM set_config(timeout.name, '0', true);  -- else a running timer keeps its end
            PERFORM set_config(timeout.name, least(length_ms, 2147483647)::int::text, true);
        END IF;
    END LOOP;
END
$$;
