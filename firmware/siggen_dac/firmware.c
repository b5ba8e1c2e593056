/* siggen's serial DAC for the Arduino Uno (ATmega328P at 16 MHz).
 * The protocol and the wiring are in docs/serial-protocol.md. */

/* #define PWM  // for 8-bit PWM on D3 in place of an MCP4922 */
#ifndef BAUD_RATE
#define BAUD_RATE 500000UL
#endif

#include <avr/eeprom.h>
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <avr/wdt.h>
#include <stdbool.h>
#include <string.h>
#include <util/atomic.h>
#include <util/crc16.h>
#include <util/delay.h>

#ifdef PWM
#define NAME "siggen Uno PWM"
enum { OUTPUTS = 1, DAC_BITS = 8 };
#else
#define NAME "siggen Uno MCP4922"
enum { OUTPUTS = 2, DAC_BITS = 12 };
#endif
enum { VERSION = 1, INPUTS = 6, ADC_BITS = 10, SAMPLES = 512, READINGS = 128, PAYLOAD = 120 };
enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };
enum { WATCHDOG = 1, LIMIT, UNDERRUN, LOST, CORRUPT, OVERRUN, REFUSED, RAIL };

#define COUNT_NS 500UL       /* one count of timer 1 */
#define SHORTEST_NS 250000UL /* for each input that is read */
#define LONGEST_NS 20000000UL
#define IDLE_COUNTS 4000 /* between runs the inputs are watched every 2 ms */
#define SYNC _BV(PD2)
#define SELECT _BV(PB2)
#define ATOMIC ATOMIC_BLOCK(ATOMIC_RESTORESTATE)

static uint16_t EEMEM stored_safe[OUTPUTS];

static uint8_t outputs = OUTPUTS, inputs; /* no inputs until it is configured */
static uint16_t safe[OUTPUTS], patience_ms;
static struct { uint16_t low, high; } limits[INPUTS];

static volatile bool running, away; /* away: running, or at a level other than the safe one */
static volatile struct { uint8_t code, channel; uint16_t reading; } fault;
static bool fault_reported;
static volatile uint16_t silent_ms;
static volatile uint8_t unsent_ms;
static uint16_t period_counts = IDLE_COUNTS, period_rest_ns;

static uint16_t samples[SAMPLES], readings[READINGS];
static volatile uint16_t samples_in, samples_out;
static volatile uint8_t readings_in, readings_out;
static uint8_t received[256];
static volatile uint8_t received_in, received_out;

/* ---- The output. Call these with interrupts off. ---- */

#ifdef PWM
static void write_dac(uint8_t channel, uint16_t code) {
    (void)channel;
    OCR2B = 255 - code; /* inverted fast PWM has a duty of exactly code / 256 */
}
#else
static void write_byte(uint8_t byte) {
    SPDR = byte;
    loop_until_bit_is_set(SPSR, SPIF);
}

static void write_dac(uint8_t channel, uint16_t code) {
    PORTB &= ~SELECT;
    write_byte(channel << 7 | 0x30 | code >> 8); /* gain 1, output on */
    write_byte(code);
    PORTB |= SELECT;
}
#endif

static void rest(const uint16_t *codes) {
    for (uint8_t i = 0; i < outputs; i++) write_dac(i, codes[i]);
    running = false;
    away = memcmp(codes, safe, 2 * outputs) != 0;
    samples_out = samples_in;
    period_counts = IDLE_COUNTS;
    period_rest_ns = 0;
    PORTD &= ~SYNC;
}

static void fail(uint8_t code, uint8_t channel, uint16_t reading) {
    rest(safe);
    if (fault.code) return;
    fault.code = code;
    fault.channel = channel;
    fault.reading = reading;
}

/* ---- The sample clock: each tick reads the inputs, the first one last, and updates the outputs. ---- */

static bool tick_counts; /* false for a scan that began before the stream did */

static void convert(uint8_t channel) {
    ADMUX = _BV(REFS0) | channel;
    ADCSRA |= _BV(ADSC);
    if (channel || !running || !tick_counts) return;
    if ((uint16_t)(samples_in - samples_out) < outputs) return fail(UNDERRUN, 0, 0);
    _delay_us(7); /* with the write itself, the 10 us that the ADC can take to sample */
    PORTD |= SYNC;
    for (uint8_t i = 0; i < outputs; i++) write_dac(i, samples[samples_out++ % SAMPLES]);
}

ISR(TIMER1_COMPA_vect) {
    static uint16_t carried_ns;
    carried_ns += period_rest_ns;
    bool longer = carried_ns >= COUNT_NS;
    if (longer) carried_ns -= COUNT_NS;
    OCR1A = period_counts + longer - 1;
    tick_counts = running;
    if (inputs) convert(inputs - 1);
}

ISR(ADC_vect) {
    static uint16_t scan[INPUTS];
    uint8_t channel = ADMUX & 7;
    scan[channel] = ADC;
    if (channel) return convert(channel - 1);
    if (running && tick_counts) {
        if ((uint8_t)(readings_in - readings_out) > READINGS - inputs) return fail(OVERRUN, 0, 0);
        for (uint8_t i = 0; i < inputs; i++) readings[readings_in++ % READINGS] = scan[i];
    }
    for (uint8_t i = 0; away && i < inputs; i++)
        if (scan[i] < limits[i].low || scan[i] > limits[i].high)
            fail(scan[i] == 0 || scan[i] == (1 << ADC_BITS) - 1 ? RAIL : LIMIT, i, scan[i]);
}

ISR(TIMER0_COMPA_vect) {
    if (unsent_ms < 255) unsent_ms++;
    if (silent_ms < patience_ms) silent_ms++;
    else if (away) fail(WATCHDOG, 0, 0);
}

ISR(USART_RX_vect) {
    received[received_in++] = UDR0; /* an overflow shows as a corrupt or lost frame */
}

/* ---- Frames out ---- */

static void put(uint8_t byte) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = byte;
}

static uint16_t put_escaped(uint16_t crc, uint8_t byte) {
    if (byte == END || byte == ESCAPE) put(ESCAPE);
    put(byte == END ? ESCAPED_END : byte == ESCAPE ? ESCAPED_ESCAPE : byte);
    return _crc_xmodem_update(crc, byte);
}

static void send(uint8_t kind, const void *payload, uint8_t length) {
    static uint8_t number;
    put(END);
    uint16_t crc = put_escaped(put_escaped(0xFFFF, kind), number++);
    for (uint8_t i = 0; i < length; i++) crc = put_escaped(crc, ((const uint8_t *)payload)[i]);
    put_escaped(0, crc >> 8);
    put_escaped(0, crc);
    put(END);
}

static void send_info(uint8_t kind) {
    static const struct {
        uint8_t version, outputs, inputs, dac_bits, adc_bits;
        uint16_t buffer;
        uint32_t shortest_ns, longest_ns;
        char name[sizeof NAME];
    } info = {VERSION, OUTPUTS, INPUTS, DAC_BITS, ADC_BITS, SAMPLES, SHORTEST_NS, LONGEST_NS, NAME};
    send(kind, &info, sizeof info - 1);
}

/* A fault is reported after the readings that led up to it. */
static void report(void) {
    bool failed = fault.code && !fault_reported;
    uint8_t waiting = readings_in - readings_out, first = readings_out % READINGS;
    if (waiting >= 32 || (waiting && (unsent_ms >= 20 || failed))) {
        uint8_t count = waiting < 32 ? waiting : 32;
        if (count > READINGS - first) count = READINGS - first;
        send('r', readings + first, 2 * count);
        readings_out += count;
        unsent_ms = 0;
    } else if (failed) {
        send('f', (const void *)&fault, sizeof fault);
        fault_reported = true;
    }
}

/* ---- Frames in. Each command returns whether it could be followed. ---- */

static bool are_codes(const uint16_t *codes, uint8_t count) {
    while (count--)
        if (*codes++ >> DAC_BITS) return false;
    return true;
}

static void stop_at(const uint16_t *codes) {
    ATOMIC rest(codes);
    readings_out = readings_in;
}

static bool configure(const uint8_t *payload, uint8_t length) {
    uint8_t out = payload[0], in = payload[1];
    const uint16_t *words = (const uint16_t *)payload;
    if (running || !out || out > OUTPUTS || !in || in > INPUTS) return false;
    if (length != 4 + 2 * out + 4 * in || !are_codes(words + 2, out)) return false;
    ATOMIC {
        outputs = out;
        inputs = in;
        patience_ms = words[1];
        memcpy(safe, words + 2, 2 * out);
        memcpy(limits, words + 2 + out, 4 * in);
    }
    if (!away) stop_at(safe);
    eeprom_update_block(safe, stored_safe, sizeof safe);
    return true;
}

static bool queue(const uint16_t *codes, uint8_t count) {
    uint16_t in = samples_in, out;
    ATOMIC out = samples_out;
    if ((uint16_t)(in - out) + count > SAMPLES || !are_codes(codes, count)) return false;
    while (count--) samples[in++ % SAMPLES] = *codes++;
    ATOMIC if (!fault.code) samples_in = in;
    return true;
}

static bool go(uint32_t period_ns) {
    if (running || period_ns < SHORTEST_NS * inputs || period_ns > LONGEST_NS) return false;
    uint16_t counts = period_ns / COUNT_NS, rest_ns = period_ns % COUNT_NS;
    ATOMIC if (!fault.code) {
        period_counts = counts;
        period_rest_ns = rest_ns;
        TCNT1 = 0;
        OCR1A = 1000; /* long enough for a scan in progress to end */
        TIFR1 = _BV(OCF1A);
        tick_counts = false;
        running = away = true;
    }
    return true;
}

static void obey(uint8_t kind, const uint8_t *payload, uint8_t length) {
    const uint16_t *codes = (const uint16_t *)payload;
    bool followed = true;
    if (kind == 'H') return send_info('i');
    if (kind == 'P' || (fault.code && (kind == 'L' || kind == 'D' || kind == 'G'))) return;
    if (kind == 'C') followed = configure(payload, length);
    else if (kind == 'S') stop_at(safe);
    else if (kind == 'X') fault.code = fault_reported = 0;
    else if (!inputs) followed = false;
    else if (kind == 'D') followed = length % 2 == 0 && queue(codes, length / 2);
    else if (kind == 'G') followed = length == 4 && go(*(const uint32_t *)payload);
    else if (kind == 'L' && length == 2 * outputs && are_codes(codes, outputs)) stop_at(codes);
    else followed = false;
    if (!followed) {
        ATOMIC fail(REFUSED, 0, 0);
    } else if (kind != 'D') {
        send('a', &kind, 1);
    }
}

static void take(uint8_t byte) {
    static uint8_t frame[PAYLOAD + 4], length, expected;
    static uint16_t crc = 0xFFFF;
    static bool escaped, too_long;
    if (byte == ESCAPE) {
        escaped = true;
    } else if (byte != END) {
        if (escaped) byte = byte == ESCAPED_END ? END : byte == ESCAPED_ESCAPE ? ESCAPE : byte;
        escaped = false;
        crc = _crc_xmodem_update(crc, byte);
        if (length < sizeof frame) frame[length++] = byte;
        else too_long = true;
    } else if (length) {
        if (crc || length < 4 || too_long) {
            ATOMIC fail(CORRUPT, 0, 0);
        } else {
            bool in_order = frame[1] == expected || frame[0] == 'H' || frame[0] == 'S';
            expected = frame[1] + 1;
            ATOMIC {
                silent_ms = 0;
                if (!in_order) fail(LOST, 0, 0);
            }
            if (in_order) obey(frame[0], frame + 2, length - 4);
        }
        length = escaped = too_long = 0;
        crc = 0xFFFF;
    }
}

static void set_up(void) {
    eeprom_read_block(safe, stored_safe, sizeof safe);
    if (!are_codes(safe, OUTPUTS)) memset(safe, 0, sizeof safe); /* a new chip */
#ifdef PWM
    rest(safe);
    TCCR2A = _BV(COM2B1) | _BV(COM2B0) | _BV(WGM21) | _BV(WGM20);
    TCCR2B = _BV(CS20); /* 62.5 kHz */
    DDRD |= _BV(PD3);
#else
    PORTB |= SELECT;
    DDRB |= SELECT | _BV(PB3) | _BV(PB5);
    SPCR = _BV(SPE) | _BV(MSTR);
    SPSR = _BV(SPI2X); /* 8 MHz */
    rest(safe);
#endif
    DDRD |= SYNC;
    UCSR0A = _BV(U2X0);
    UBRR0 = (F_CPU + 4 * BAUD_RATE) / (8 * BAUD_RATE) - 1;
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
    ADMUX = _BV(REFS0);
    ADCSRA = _BV(ADEN) | _BV(ADIE) | _BV(ADPS2) | _BV(ADPS1); /* 52 us a conversion */
    TCCR0A = _BV(WGM01);
    TCCR0B = _BV(CS01) | _BV(CS00);
    OCR0A = 249; /* 1 ms */
    TIMSK0 = _BV(OCIE0A);
    TCCR1B = _BV(WGM12) | _BV(CS11);
    OCR1A = IDLE_COUNTS;
    TIMSK1 = _BV(OCIE1A);
}

int main(void) {
    MCUSR = 0;
    wdt_enable(WDTO_250MS); /* should this program hang, the restart puts out the safe level */
    set_up();
    sei();
    send_info('b');
    for (;;) {
        wdt_reset();
        if (received_out == received_in) sleep_mode(); /* until the next interrupt: 1 ms at most */
        for (uint8_t n = 64; n && received_out != received_in; n--) take(received[received_out++]);
        report();
    }
}
