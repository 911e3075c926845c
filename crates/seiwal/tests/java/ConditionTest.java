import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.GREATER;
import static org.apache.hadoop.hbase.CompareOperator.GREATER_OR_EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.LESS;
import static org.apache.hadoop.hbase.CompareOperator.LESS_OR_EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.CheckAndMutateResult;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.io.TimeRange;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** checkAndMutate. */
public class ConditionTest extends ClientTest {
    private static final List<CompareOperator> OPERATORS =
            List.of(LESS, LESS_OR_EQUAL, EQUAL, NOT_EQUAL, GREATER_OR_EQUAL, GREATER);

    /** The outcome of each guarded action: whether it ran, what it returned, and the family {@code b} afterwards. */
    private record Effect(boolean ran, String returned, String stored) {}

    private interface Action {
        CheckAndMutate under(CheckAndMutate.Builder condition, byte[] key) throws IOException;
    }

    private static CheckAndMutate.Builder when(byte[] key, CompareOperator operator, String operand) {
        return CheckAndMutate.newBuilder(key).ifMatches(A, Q, operator, bytes(operand));
    }

    private boolean holds(CheckAndMutate.Builder condition) throws IOException {
        return table.checkAndMutate(condition.build(put(row, "b:q=x"))).isSuccess();
    }

    private List<CompareOperator> operatorsThatHold(String operand) throws IOException {
        List<CompareOperator> held = new ArrayList<>();
        for (CompareOperator operator : OPERATORS) {
            if (holds(when(row, operator, operand))) {
                held.add(operator);
            }
        }
        return held;
    }

    @Test
    public void theOperandIsOnTheLeftAndBytesAreUnsigned() throws Exception {
        write("a:q=m");
        assertEquals(List.of(LESS, LESS_OR_EQUAL, NOT_EQUAL), operatorsThatHold("a"));
        assertEquals(List.of(LESS_OR_EQUAL, EQUAL, GREATER_OR_EQUAL), operatorsThatHold("m"));
        assertEquals(List.of(NOT_EQUAL, GREATER_OR_EQUAL, GREATER), operatorsThatHold("m\\x00"));
        assertEquals(List.of(NOT_EQUAL, GREATER_OR_EQUAL, GREATER), operatorsThatHold("\\xFF"));
    }

    @Test
    public void anOperandNeverMatchesAMissingCell() throws Exception {
        assertEquals(List.of(), operatorsThatHold("m"));
        assertEquals("", read());
    }

    @Test
    public void anEmptyOperandAsksWhetherTheCellIsMissingOrEmpty() throws Exception {
        List<CompareOperator> allButNotEqual = List.of(LESS, LESS_OR_EQUAL, EQUAL, GREATER_OR_EQUAL, GREATER);
        assertEquals(allButNotEqual, operatorsThatHold(""));
        write("a:q=");
        assertEquals(allButNotEqual, operatorsThatHold(""));
        write("a:q=m");
        assertEquals(List.of(NOT_EQUAL), operatorsThatHold(""));
    }

    @Test
    public void ifNotExistsHoldsAgainAfterADelete() throws Exception {
        write("a:q=m");
        assertFalse(holds(CheckAndMutate.newBuilder(row).ifNotExists(A, Q)));
        table.delete(new Delete(row).addColumns(A, Q));
        assertTrue(holds(CheckAndMutate.newBuilder(row).ifNotExists(A, Q)));
    }

    @Test
    public void theNewestVersionInTheTimeRangeIsTested() throws Exception {
        write("v:q@10=old v:q@20=new");
        assertFalse(holds(CheckAndMutate.newBuilder(row).ifEquals(V, Q, bytes("old"))));
        assertTrue(holds(CheckAndMutate.newBuilder(row).ifEquals(V, Q, bytes("old")).timeRange(TimeRange.until(20))));
        assertTrue(holds(CheckAndMutate.newBuilder(row).ifNotExists(V, Q).timeRange(TimeRange.from(21))));
    }

    @Test
    public void aGuardedPutReplacesACheckedCellFromTheFuture() throws Exception {
        long future = System.currentTimeMillis() + TimeUnit.DAYS.toMillis(1);
        write("a:q@" + future + "=m");
        assertTrue(table.checkAndMutate(when(row, EQUAL, "m").build(put(row, "a:q=n"))).isSuccess());
        assertEquals("a:q@" + future + "=n", history());
    }

    @Test
    public void guardsAPut() throws Exception {
        assertGuarded((condition, key) -> condition.build(put(key, "b:q=new")), "", "b:q=new");
    }

    @Test
    public void guardsADelete() throws Exception {
        assertGuarded((condition, key) -> condition.build(new Delete(key).addColumns(B, Q)), "", "");
    }

    @Test
    public void guardsAnIncrement() throws Exception {
        String sum = "b:r=" + text(Bytes.toBytes(3L));
        assertGuarded(
                (condition, key) -> condition.build(new Increment(key).addColumn(B, R, 3)), sum, "b:q=old " + sum);
    }

    @Test
    public void guardsAnAppend() throws Exception {
        assertGuarded((condition, key) -> condition.build(new Append(key).addColumn(B, Q, R)), "b:q=oldr", "b:q=oldr");
    }

    @Test
    public void guardsRowMutations() throws Exception {
        Action action = (condition, key) -> condition.build(
                atomically(new Delete(key).addColumns(B, Q), put(key, "b:s=new"), new Append(key).addColumn(B, R, R)));
        assertGuarded(action, "b:r=r", "b:r=r b:s=new");
    }

    /** Tries the action under every operator, each on a row of its own: first singly, then all in one batch. */
    private void assertGuarded(Action action, String returned, String stored) throws IOException {
        Effect ran = new Effect(true, returned, stored);
        Effect skipped = new Effect(false, "", "b:q=old");
        List<Effect> expected = List.of(ran, ran, skipped, ran, skipped, skipped);

        List<CheckAndMutate> singles = prepare(action, "single");
        List<CheckAndMutateResult> answers = new ArrayList<>();
        for (CheckAndMutate single : singles) {
            answers.add(table.checkAndMutate(single));
        }
        assertEquals("singly", expected, effects(singles, answers));

        List<CheckAndMutate> batched = prepare(action, "batched");
        assertEquals("batched", expected, effects(batched, table.checkAndMutate(batched)));
    }

    private List<CheckAndMutate> prepare(Action action, String label) throws IOException {
        List<CheckAndMutate> requests = new ArrayList<>();
        for (CompareOperator operator : OPERATORS) {
            byte[] key = rowAt("aiq".charAt(requests.size() % 3) + label + operator);
            table.put(put(key, "a:q=m b:q=old"));
            requests.add(action.under(when(key, operator, "a"), key));
        }
        return requests;
    }

    private List<Effect> effects(List<CheckAndMutate> requests, List<CheckAndMutateResult> answers) throws IOException {
        List<Effect> effects = new ArrayList<>();
        for (int i = 0; i < requests.size(); i++) {
            Result returned = Objects.requireNonNullElse(answers.get(i).getResult(), Result.EMPTY_RESULT);
            Result stored = table.get(new Get(requests.get(i).getRow()).addFamily(B));
            effects.add(new Effect(answers.get(i).isSuccess(), values(returned), values(stored)));
        }
        return effects;
    }
}
